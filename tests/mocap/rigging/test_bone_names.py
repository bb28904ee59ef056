# ruff: noqa: E501
import pytest

from mocap.rigging.bone_names import map_by_names

PARTS = ["UpperLeg", "LowerLeg", "Foot", "Toes", "Shoulder", "UpperArm", "LowerArm", "Hand"]
# The two side markers; then the names of PARTS, followed by names that must get no role.
CONVENTIONS = {
    "mixamo": ("Left Right", "mixamorig:#UpLeg mixamorig:#Leg mixamorig:#Foot mixamorig:#ToeBase mixamorig:#Shoulder mixamorig:#Arm mixamorig:#ForeArm mixamorig:#Hand mixamorig:#Toe_End mixamorig:#HandIndex1"),
    "prefixed": ("Left Right", "Hero_#UpLeg_01 Hero_#Leg_02 Hero_#Foot_03 Hero_#ToeBase_04 Hero_#Shoulder_05 Hero_#Arm_06 Hero_#ForeArm_07 Hero_#Hand_08 Hero_#ArmRoll_09"),
    "unreal": ("l r", "thigh_# calf_# foot_# ball_# clavicle_# upperarm_# lowerarm_# hand_# ik_foot_# ik_hand_# thigh_twist_01_#"),
    "unity": ("Left Right", "#UpperLeg #LowerLeg #Foot #Toes #Shoulder #UpperArm #LowerArm #Hand"),
    "rigify": ("L R", "DEF-thigh.# DEF-shin.# DEF-foot.# DEF-toe.# DEF-shoulder.# DEF-upper_arm.# DEF-forearm.# DEF-hand.# DEF-thigh.#.001 ORG-thigh.# DEF-palm.01.# foot_ik.#"),
    "vroid": ("L R", "J_Bip_#_UpperLeg J_Bip_#_LowerLeg J_Bip_#_Foot J_Bip_#_ToeBase J_Bip_#_Shoulder J_Bip_#_UpperArm J_Bip_#_LowerArm J_Bip_#_Hand J_Sec_#_Bust1"),
    "smpl": ("left right", "#_hip #_knee #_ankle #_foot #_collar #_shoulder #_elbow #_wrist #_hand"),
    "daz": ("l r", "#ThighBend #Shin #Foot #Toe #Collar #ShldrBend #ForearmBend #Hand #ThighTwist #ShldrTwist"),
    "biped": ("L R", "Bip01_#_Thigh Bip01_#_Calf Bip01_#_Foot Bip01_#_Toe0 Bip01_#_Clavicle Bip01_#_UpperArm Bip01_#_Forearm Bip01_#_Hand Bip01_#_ForeTwist"),
    "cmu": ("l r", "#femur #tibia #foot #toes #clavicle #humerus #radius #wrist #hipjoint #hand"),
    "xsens": ("Left Right", "#Hip #Knee #Ankle #Toe #Collar #Shoulder #Elbow #Wrist"),
    "mocopi": ("l r", "#_up_leg #_low_leg #_foot #_toes #_shoulder #_up_arm #_low_arm #_hand"),
}  # fmt: skip


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_naming_convention_maps_every_role(convention):
    side_markers, patterns = CONVENTIONS[convention]
    left, right = (patterns.replace("#", marker).split() for marker in side_markers.split())
    expected = {f"left{part}": index for index, part in enumerate(PARTS)}
    expected |= {f"right{part}": len(left) + index for index, part in enumerate(PARTS)}
    assert map_by_names(left + right, range(2 * len(left))) == expected
